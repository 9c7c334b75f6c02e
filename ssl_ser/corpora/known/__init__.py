"""One file for each emotion corpus, in its makers' layout."""
