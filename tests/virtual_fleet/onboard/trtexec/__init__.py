"""The trtexec stand-in."""
