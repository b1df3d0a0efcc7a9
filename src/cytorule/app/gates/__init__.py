"""Looking at a file and drawing gates on it, apart from the page that does so."""
