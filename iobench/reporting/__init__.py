"""Results for people: `analysis` is put into a `document`, which each format renders."""
