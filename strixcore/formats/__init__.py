"""What is stored and what is sent: JSON shapes, files, frames and addresses."""
