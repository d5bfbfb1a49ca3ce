"""What builds the site from the notebooks, and keeps the notebooks up to date."""
