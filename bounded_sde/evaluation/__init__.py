"""How far a surrogate is from the truth, and the report that says so."""
