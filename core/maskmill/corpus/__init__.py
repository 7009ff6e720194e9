"""Opening a user's file, whatever its compression, encoding and format. Corpora and tasks are both read so."""
