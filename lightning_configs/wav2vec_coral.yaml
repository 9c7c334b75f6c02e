# Adapt to a corpus that has no labels (--data.target), as wav2vec_dann does, but by matching the covariances of the
# corpora's embeddings, class by class.
model:
  encoder:
    checkpoint: facebook/wav2vec2-base-960h
    num_layers: 8  # the top layers of this checkpoint serve speech recognition, not emotion
  standardise_per_corpus: true
  objectives:
    emotion:
      class_path: ssl_ser.objectives.Emotion
    coral:
      class_path: ssl_ser.objectives.Coral
      init_args: {against: corpus, conditional: true, weight: 100}
data:
  batch_seconds: 160  # half labelled, half target
checkpoints:
  select: last  # validation speakers come from the source, so they cannot show gains on the target
trainer:
  max_epochs: 20
