# The baseline of the patch_ recipes: the same pooling and SVM on the spectrogram itself.
model:
  encoder:
    class_path: ssl_ser.encoders.engineered.RawSpectrogram
  trim_silence: true
  time_pooling: ssl_ser.models.time_pooling.MeanAndDeviation
  layer_pooling: ssl_ser.models.layer_pooling.FittedFeatures
  objectives:
    emotion:
      class_path: ssl_ser.objectives.LinearSvm
      init_args: {penalty: 0.3}
