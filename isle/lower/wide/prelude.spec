;; Limbs, and the words that they are computed with.

(def (limb_of limb x) (match limb (Low (low 64 x)) (High (slice 64 64 x))))
(def (joined p) (concat (word p.second) (word p.first)))
(def (limbs_of x) (record (first (lower_half x)) (second (upper_half x))))
(def (holds_limbs p x) (and (= (word p.first) (lower_half x)) (= (word p.second) (upper_half x))))

(def (limb_access limb access)
  (match limb
    (Low (record (ty I64) (place access.place) (data access.data)))
    (High (record (ty I64) (place (+ access.place 8)) (data (limb_of High access.data))))))

(def (word_value w) (match w ((In r) (word r)) ((Inverted r) (not (word r))) ((Number c) c)))
(def (is_count w) (match w (In true) (Inverted false) ((Number k) (ult (- k 1) 63))))

(def (filled_left a b n) (upper_half (shl (concat a b) (zext 128 (low 6 n)))))
(def (filled_right a b n) (lower_half (lshr (concat b a) (zext 128 (low 6 n)))))
