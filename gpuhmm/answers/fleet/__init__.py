"""What many series say together."""
