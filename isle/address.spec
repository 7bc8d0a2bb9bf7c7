;; What a step of an address adds up to, in 64 bits.

(def (widened ext v) (if (= ext None) v.reg (extend ext 64 (bits v))))

(def (step_value ext step)
  (match step
    ((Constant value) value)
    ((Slot slot offset) (+ slot offset))
    ((Offset x offset) (+ (widened ext x) offset))
    ((Sum x y) (+ (widened ext x) (widened ext y)))
    ((Difference x y) (- (widened ext x) (widened ext y)))
    ((Scale x factor) (* (widened ext x) factor))
    ((Extend inner x) (widened inner x))))
