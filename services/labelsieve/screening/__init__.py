"""The Screening service."""
