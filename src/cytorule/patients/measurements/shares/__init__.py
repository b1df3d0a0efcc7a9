"""The shares of a sample's cells in many gates and clusters, which are learnt without any label."""
