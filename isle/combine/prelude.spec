;; What may take the place of a value.

;; `fdemote` is arithmetic, so the sign of a NaN that it gives is open.
(def (replaces new v)
  (and (= new.ty v.ty)
       (or (= (bits new) (bits v))
           (match v.node
             ((Unary op) (and (= op Fdemote) (is_nan (bits v)) (= (magnitude (bits new)) (bits v))))
             (_ false)))))
