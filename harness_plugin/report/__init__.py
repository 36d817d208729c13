"""`secondlook report`: one HTML page about a predictions file. Computing is apart from drawing."""
