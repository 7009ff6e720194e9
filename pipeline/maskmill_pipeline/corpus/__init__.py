"""From the files that users have to normalised text, cut into bounded pieces."""
