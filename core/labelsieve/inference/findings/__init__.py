"""What an audit finds besides wrong labels."""
