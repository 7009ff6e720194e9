"""`clean`: a file for each step that judges or edits documents, and in `stages/` the pipeline that runs them."""
