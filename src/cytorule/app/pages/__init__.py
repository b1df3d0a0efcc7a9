"""The pages of the app, a file for each."""
