"""One module for each label format. `data.reading.detect_format` and `data.writing.api` say what each has."""
