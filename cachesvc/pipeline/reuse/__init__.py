"""Make a miss cheap, by using what earlier builds left wherever that is shown to be safe."""
