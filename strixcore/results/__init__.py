"""What operations return. The library hands these to scripts, so they import nothing heavy."""
