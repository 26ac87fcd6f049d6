"""One file for each command, which says what runs to make and in what order."""
