"""From the user's files to examples of gating: events, and the populations that a person put them in."""
