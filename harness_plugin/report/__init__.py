"""`secondlook report`: one HTML page about predictions files. Computing is apart from drawing."""
