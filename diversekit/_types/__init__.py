"""The data that passes between the parts."""
