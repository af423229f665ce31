"""What training saves and resumes."""
