"""One module for each label format. `data.recognition` and `data.writing` say what each has."""
