"""The second door: what a real cluster says is always recorded, and what breaks a rule becomes a finding."""
