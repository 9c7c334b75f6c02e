# Learn from unlabelled audio (--data.unlabelled or --data.target) through the guesses of an averaged teacher.
model:
  encoder:
    checkpoint: facebook/wav2vec2-base-960h
    num_layers: 8  # the top layers of this checkpoint serve speech recognition, not emotion
  layer_pooling:
    class_path: ssl_ser.models.layer_pooling.WeightedLayers
    init_args: {dropout: 0.1}
  objectives:
    emotion:
      class_path: ssl_ser.objectives.Emotion
      init_args: {label_smoothing: 0.2}
    pseudo_labels:
      class_path: ssl_ser.objectives.PseudoLabels
      init_args:
        align: auto  # each corpus, and each speaker where the labels show speakers to have a similar mix of emotions
        mixup: 1.0  # the model sees blends of two clips, and the teacher each clip as it is
        accept: 1.0
        sharpness: 3.0
data:
  batch_seconds: 320  # half labelled, half unlabelled
  min_epoch_steps: 40  # so that few labels do not mean few steps
checkpoints:
  select: last  # validation cannot show gains on a target
trainer:
  max_epochs: 10
