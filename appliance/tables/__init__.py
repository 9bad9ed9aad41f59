"""Tables of cases, as people and spreadsheets save them."""
