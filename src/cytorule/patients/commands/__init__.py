"""A folder or file per `patients` command."""
