"""The functions behind the commands, a folder for each."""
