"""Lets ranks take unequal numbers of steps inside Lightning's loop."""
