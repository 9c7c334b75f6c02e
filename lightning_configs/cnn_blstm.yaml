# A CNN, a bidirectional LSTM and attention on log-mel frames, with centre loss, from random weights.
# --model.encoder.mfcc true gives it MFCCs instead.
model:
  encoder:
    class_path: ssl_ser.encoders.spectrogram.ConvolutionalBLSTM
  time_pooling: ssl_ser.models.time_pooling.Attentive
  layer_pooling:
    class_path: ssl_ser.models.layer_pooling.WeightedLayers
    init_args: {embedding_size: 64}
  trim_silence: true
  objectives:
    emotion:
      class_path: ssl_ser.objectives.Emotion
      init_args: {label_smoothing: 0.1}
    centre:
      class_path: ssl_ser.objectives.CentreLoss
      init_args: {weight: 0.01}
  optimisation: {encoder_lr: 2.0e-3, head_lr: 2.0e-3}
data:
  batch_seconds: 60
checkpoints:
  select: last  # a few validation speakers pick an epoch mostly by chance
trainer:
  max_epochs: 20
