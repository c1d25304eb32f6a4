"""The default store: a data folder with one SQLite file for each department."""
