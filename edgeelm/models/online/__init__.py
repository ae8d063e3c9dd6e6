"""RLS and OS-ELM: learners that update their output weights one sample at a time."""
