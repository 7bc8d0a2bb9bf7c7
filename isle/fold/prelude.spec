;; What the terms of the folds mean.

(def (is_shift op) (match op (Ishl Ushr Sshr Rotl Rotr true) (_ false)))

(def (number ty c) (new_value ty (any Node) (low ty c)))
(def (unary_of op from a) (Unary op (number from a)))
(def (binary_of op ty a b) (Binary op (number ty a) (number ty b)))

(def (outcome cc x y) (compares cc (low 8 x) (low 8 y)))
(def (outcomes_of cc)
  (zext 64 (concat (concat (outcome cc -1 0) (outcome cc 0 -1))
                   (concat (outcome cc 1 0) (concat (outcome cc 0 1) (outcome cc 0 0))))))

;; The upper half of the product of a signed x and an unsigned m.
(def (mixed_high_half x m) (+ (high_half Sign x m) (if (split (top m)) x (low (width x) 0))))
