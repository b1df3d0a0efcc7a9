"""The browser app: a thin face that fills in commands, runs them and shows what they say."""
