"""Times olc beside other engines, or beside another build of itself."""
