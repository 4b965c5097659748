from findling.cli.main import main

main()
