"""Working with other programs: adopting their records, feeding TensorFlow, and asking Dataflow."""
