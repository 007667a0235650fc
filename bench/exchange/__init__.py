"""For systems outside poimark: the split and its queries go out as files, and predictions come back."""
