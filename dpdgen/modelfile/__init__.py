"""The .dpd file, and the migration of its older format."""
