"""`qdhf pick`: from a folder, a table or arrays, to a folder of picks."""
