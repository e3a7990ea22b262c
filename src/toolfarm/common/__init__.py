"""What every part needs: JSON values, times and the words of names."""
