"""The XML that Gating-ML and FlowJo workspaces have in common."""
