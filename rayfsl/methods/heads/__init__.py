"""Heads fit a batch of episodes at once.

Each takes support features [episodes, support, width], labels [episodes, support] and the number of ways, and
returns a `Classifier`. Shots may be unequal, but every class needs one.
"""
