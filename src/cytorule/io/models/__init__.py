"""Models as JSON, and the migrations that bring earlier formats up to date."""
