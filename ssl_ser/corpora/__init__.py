"""Files on disk to typed `Utterance` records: one file a corpus, and manifests."""
