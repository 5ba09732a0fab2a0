"""What follows a hit and a miss alike: analyze, restore, smoke-test, judge and record."""
