"""What every strategy shares: which rows a query may match, and which it keeps."""
