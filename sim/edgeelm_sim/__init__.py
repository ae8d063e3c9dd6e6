"""A manipulator simulator to test the learners on."""
