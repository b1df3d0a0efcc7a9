"""FlowJo 10 workspaces, read and written."""
